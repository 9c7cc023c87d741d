"""The configuration. Each value is read from the environment variable `STEPSWEEP_` and its name in capitals."""

import os
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_data_path
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PositiveFloat, PositiveInt, ValidationError

from ..sweeps.errors import InputError


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _host_and_port(address: str) -> str:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or "/" in host:
        raise ValueError("must be the head's HOST:PORT, such as 10.0.0.5:6379, with no ray://")
    return address


Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
CommaList = Annotated[list[str], BeforeValidator(_split)]


class Config(BaseModel):
    home: Folder = Field(default_factory=lambda: user_data_path("stepsweep"))
    database_url: str | None = Field(None, repr=False)
    data_dir: Folder | None = None
    url: str | None = None
    public_url: str | None = None
    token: str | None = Field(None, repr=False)
    ray_address: Annotated[str, AfterValidator(_host_and_port)] | None = None
    cpus: PositiveInt | None = None
    plugins: CommaList = []
    encoders: CommaList = [
        "google-bert/*",
        "distilbert/*",
        "FacebookAI/*",
        "google/*",
        "microsoft/*",
        "sentence-transformers/*",
    ]
    webhooks: CommaList = Field([], repr=False)
    webhook_secret: str | None = Field(None, repr=False)
    max_runs: PositiveInt = 100_000
    max_upload_mb: PositiveInt = 4096
    max_reading_mb: PositiveInt = 8192
    max_reading_seconds: PositiveFloat = 1800.0
    max_planning_mb: PositiveInt = 2048
    max_planning_seconds: PositiveFloat = 900.0
    max_unfinished_sweeps: PositiveInt = 2000
    slice_seconds: PositiveFloat = 1.0
    checkpoint_seconds: PositiveFloat = 60.0
    takeover_seconds: PositiveFloat = 8.0
    silence_seconds: PositiveFloat = 60.0
    stall_seconds: PositiveFloat = 1800.0

    @classmethod
    def from_environment(cls) -> "Config":
        given = {name: value for name in cls.model_fields if (value := os.environ.get(f"STEPSWEEP_{name.upper()}"))}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            mistake = InputError.from_validation(error.errors()).mistakes[0]
            raise InputError(f"STEPSWEEP_{mistake.field.upper()}", mistake.message) from None

    def folder(self, name: str) -> Path:
        """A folder in the home, which only its owner can enter."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.home / name).mkdir(mode=0o700, exist_ok=True)
        return self.home / name

    @property
    def token_file(self) -> Path:
        return self.home / "token"
