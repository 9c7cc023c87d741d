import hmac
from email.utils import formatdate

import pytest
from receivers import Receiver
from sqlalchemy import select

from stepsweep.service.db.models import DeliveryRow
from stepsweep.service.dispatch import webhooks

NOW = 4e9


@pytest.fixture
def receiver():
    with Receiver() as started:
        yield started


@pytest.fixture
def context(make_direct, receiver):
    return make_direct(is_private=False, webhooks=[receiver.address], webhook_secret="s3").context


def announce(context):
    with context.database.write() as session:
        webhooks.announce(context, session, "sweep.finished", "text")


def pending(context):
    with context.database.read() as session:
        return len(session.scalars(select(DeliveryRow.id)).all())


def calls_by(context, receiver, *seconds):
    return [webhooks.deliver_due(context, NOW + each, receiver.address) or len(receiver.calls) for each in seconds]


@pytest.mark.parametrize(("status", "calls"), [(500, 2), (408, 2), (429, 2), (404, 1), (410, 1), (301, 1)])
def test_only_a_failure_that_may_pass_is_tried_again(context, receiver, caplog, status, calls):
    announce(context)
    receiver.status = status
    assert calls_by(context, receiver, 0, 1) == [1, 1]
    receiver.status = 200
    assert (calls_by(context, receiver, 60, 10**5), pending(context)) == ([calls] * 2, 0)
    assert f"HTTP {status}" in caplog.text and "secret-path" not in caplog.text
    assert len({headers["Stepsweep-Delivery"] for headers, _ in receiver.calls}) == 1
    for headers, body in receiver.calls:
        signed = f"{headers['Stepsweep-Timestamp']}.".encode() + body
        assert headers["Stepsweep-Signature"] == "sha256=" + hmac.new(b"s3", signed, "sha256").hexdigest()


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7200", 7200), (formatdate(NOW + 7200, usegmt=True), 7200), ("9" * 400, 86400)],
    ids=["seconds", "date", "endless"],
)
def test_retry_after_holds_back_every_call_to_the_receiver(context, receiver, header, seconds):
    receiver.status, receiver.headers = 429, {"Retry-After": header}
    announce(context)
    announce(context)
    assert calls_by(context, receiver, 0) == [1]
    receiver.status = 200
    announce(context)
    assert calls_by(context, receiver, seconds - 60, seconds + 60) == [1, 4]


@pytest.mark.parametrize("header", ["soon", "-5", "Mon, 01 Jan 99999999999 00:00:00 GMT"])
def test_an_unreadable_retry_after_is_passed_over(context, receiver, header):
    receiver.status, receiver.headers = 503, {"Retry-After": header}
    announce(context)
    assert calls_by(context, receiver, 0, 60) == [1, 2]


def test_calls_to_an_address_that_is_no_longer_set_go_in_the_end(context):
    announce(context)
    webhooks.drop_unaddressed(context, NOW)
    assert pending(context) == 1
    context.config.webhooks = []
    webhooks.drop_unaddressed(context, NOW)
    assert pending(context) == 0
