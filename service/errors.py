"""What the service can refuse, besides bad input. `api/app.py` maps each to HTTP."""


class Refusal(Exception):
    status: int


class Unauthorized(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class TooMany(Refusal):
    status = 429
