import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from stepsweep.service.storage import datasets
from stepsweep.sweeps.errors import InputError
from stepsweep.workers.data.known import KNOWN, Known, RemoteFile

CONTENT = b"".join(b"%d 1:%d 2:1\n" % (at % 2, at) for at in range(10, 50))


@pytest.fixture
def source(monkeypatch):
    """Stands in for the site that `heart` comes from."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, length, body = server.answers.pop(0)
            self.send_response(status)
            self.send_header("Location" if status == 302 else "Content-Length", length)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    monkeypatch.setitem(
        KNOWN, "heart", Known("", RemoteFile("libsvm/heart", f"http://127.0.0.1:{server.server_port}/heart", 40))
    )
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((404, 0, b""), "404 Not Found"),
        ((200, len(CONTENT), CONTENT[:110]), "without sending complete"),
        ((200, 110, CONTENT[:110]), "it has 10 rows, not 40"),
        ((200, 13, b"<html></html>"), "no table"),
    ],
    ids=["refused", "cut off", "short", "a page"],
)
def test_a_bad_download_is_never_kept_and_a_good_one_is(make_direct, source, answer, message):
    context = make_direct(data_dir=None).context
    source.answers = [answer, (302, "/moved", b""), (200, len(CONTENT), CONTENT)]
    with pytest.raises(InputError, match=f"could not download heart.*{message}.*STEPSWEEP_DATA_DIR"):
        datasets.find(context, "heart", "task.data")
    assert [datasets.find(context, "heart", "task.data").train.rows for _ in range(2)] == [40, 40]
    assert source.answers == []


def test_the_data_folder_comes_before_any_download(make_direct, source, tmp_path):
    (tmp_path / "libsvm").mkdir()
    (tmp_path / "libsvm/heart").write_bytes(CONTENT[:110])
    assert datasets.find(make_direct(data_dir=tmp_path).context, "Heart", "task.data").train.rows == 10
