"""The service as a process: in the foreground for `serve`, or inside a command that found no server."""

import logging
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

import uvicorn
from sqlalchemy import update

from ..sweeps.errors import InputError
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
    dispatcher.start()
    try:
        for chore in (timetable.fire_due, webhooks.deliver_due):
            threading.Thread(target=_repeat, args=[chore, context, dispatcher.lease], daemon=True).start()
        with announcing(config, url, context.id):
            on_ready(url, None if config.token else token)
            server.run([listener])
    finally:
        log.info("Stopping; unfinished sweeps go on at the next start")
        dispatcher.stop()


def _repeat(chore: Callable[[Context, float], None], context: Context, dispatching: lease.Lease) -> None:
    while True:
        time.sleep(1)
        try:
            if dispatching.is_held:
                chore(context, time.time())
        except DATABASE_AWAY:
            continue  # The dispatcher says so in the log.
        except Exception:
            log.exception("%s failed, and will be tried again", chore.__name__)
            time.sleep(10)


class PrivateService:
    """The API on a free port of loopback, with a token that only this process knows."""

    def __init__(self, config: Config, pool: Pool | None = None) -> None:
        """With a pool, it dispatches from the start; else from the first call of `train`."""
        self.token = tokens.new_secret()
        self._context = Context(config.model_copy(update={"token": self.token}), is_private=True)
        self._closing, self._is_dispatching = ExitStack(), False
        if pool:
            self._dispatch(pool)
        listener, server = _listen("127.0.0.1", 0), _http_server(self._context)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
        self._closing.callback(setattr, server, "should_exit", True)

    def train(self, sweep_id: str) -> None:
        """Take on a sweep, unless a living dispatcher has it."""
        with self._context.database.read() as session:
            if not self._is_dispatching and lease.SERVICE in lease.statuses(session):
                return
        self._dispatch(None)
        with self._context.database.write() as session:
            this_if_free = update(SweepRow).where(SweepRow.id == sweep_id, lease.is_unheld())
            session.execute(this_if_free.values(holder=self._context.id))

    def close(self) -> None:
        self._closing.close()

    def _dispatch(self, pool: Pool | None) -> None:
        if not self._is_dispatching:
            self._is_dispatching, dispatcher = True, Dispatcher(self._context, pool)
            dispatcher.start()
            self._closing.callback(dispatcher.stop)
