"""The service as a process: in the foreground for `serve`, or inside a command that found no server."""

import logging
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

import uvicorn
from sqlalchemy import select, update

from ..sweeps.errors import InputError
from ..sweeps.results import ACTIVE_STATES
from ..workers.pool.handle import Pool
from .api import tokens
from .api.app import create_app
from .config import Config
from .context import Context
from .db.database import DATABASE_AWAY
from .db.models import SweepRow
from .dispatch import lease, webhooks
from .dispatch.dispatcher import Dispatcher
from .schedules import timetable
from .startup import announcing

SHORTEST_TOKEN = 16

log = logging.getLogger(__name__)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise InputError("", f"cannot listen on {host}:{port}: {str(error.strerror).partition(' (')[0]}") from None
    # Accepted sockets inherit this. Without it, each answer on a kept connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _http_server(context: Context) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(context), log_config=None, access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=5
    )
    return uvicorn.Server(config)


def serve(config: Config, host: str, port: int, on_ready: Callable[[str, str | None], None]) -> None:
    """Until SIGTERM or Ctrl-C. `on_ready` gets the address and, unless the operator set one, the first token."""
    if config.token and len(config.token) < SHORTEST_TOKEN:
        raise InputError("STEPSWEEP_TOKEN", f"needs at least {SHORTEST_TOKEN} characters; try `openssl rand -hex 24`")
    if config.webhooks and not config.webhook_secret:
        raise InputError("STEPSWEEP_WEBHOOK_SECRET", "is needed to sign the calls to STEPSWEEP_WEBHOOKS")
    context, listener = Context(config), _listen(host, port)
    shown_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://{f'[{shown_host}]' if ':' in shown_host else shown_host}:{listener.getsockname()[1]}"
    token, server, dispatcher = tokens.operator_token(context), _http_server(context), Dispatcher(context)
    # uvicorn raises the signal again once it has stopped, which must not cut short the rest of stopping.
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, lambda *_: setattr(server, "should_exit", True))
    with closing(context.database):
        dispatcher.start()
        try:
            with _doing_chores(context, dispatcher.lease), announcing(config, url, context.id):
                on_ready(url, None if config.token else token)
                server.run([listener])
        finally:
            log.info("Stopping; unfinished sweeps go on at the next start")
            dispatcher.stop()


@contextmanager
def _doing_chores(context: Context, dispatching: lease.Lease) -> Iterator[None]:
    """Each in a thread of its own, while this process dispatches."""
    stopped = threading.Event()

    def repeat(chore: Callable[[Context, float], None], seconds: float) -> None:
        while not stopped.wait(seconds):
            try:
                if dispatching.is_held:
                    chore(context, time.time())
            except DATABASE_AWAY:
                continue  # The dispatcher says so in the log.
            except Exception:
                log.exception("A chore failed, and will be tried again")
                stopped.wait(10)

    deliveries = [(partial(webhooks.deliver_due, address=address), 1) for address in set(context.config.webhooks)]
    for chore in [(timetable.fire_due, 1), (webhooks.drop_unaddressed, 600), *deliveries]:
        threading.Thread(target=repeat, args=chore, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


class PrivateService:
    """The API on a free port of loopback, with a token that only this process knows."""

    def __init__(self, config: Config, pool: Pool | None = None) -> None:
        """With a pool, it dispatches from the start; else from the first call of `train`."""
        self.token = tokens.new_secret()
        self._context = Context(config.model_copy(update={"token": self.token}), is_private=True)
        self._closing, self._is_dispatching = ExitStack(), False
        self._closing.callback(self._context.database.close)
        if pool:
            self._dispatch(pool)
        listener, server = _listen("127.0.0.1", 0), _http_server(self._context)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
        self._closing.callback(setattr, server, "should_exit", True)

    def train(self, sweep_id: str) -> None:
        """Take on a sweep, unless a living dispatcher has it. One that was killed counts until its lease runs out."""
        with suppress(*DATABASE_AWAY):  # The caller asks again.
            self._take_on(sweep_id)

    def _take_on(self, sweep_id: str) -> None:
        is_free = (SweepRow.id == sweep_id, SweepRow.state.in_(ACTIVE_STATES), lease.is_unheld())
        with self._context.database.read() as session:
            is_served = not self._is_dispatching and lease.SERVICE in lease.statuses(session)
            if is_served or not session.scalar(select(SweepRow.id).where(*is_free)):
                return
        self._dispatch(None)
        with self._context.database.write() as session:
            session.execute(update(SweepRow).where(*is_free).values(holder=self._context.id))

    def close(self) -> None:
        self._closing.close()

    def _dispatch(self, pool: Pool | None) -> None:
        if not self._is_dispatching:
            self._is_dispatching, dispatcher = True, Dispatcher(self._context, pool)
            dispatcher.start()
            self._closing.callback(dispatcher.stop)
