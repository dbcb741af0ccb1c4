"""A WSGI application, each request of which waits PAYMENT_SECONDS for a payment."""

import os
import time
from wsgiref.types import StartResponse, WSGIEnvironment

PAYMENT_SECONDS = float(os.environ["PAYMENT_SECONDS"])


def call_payment_api() -> None:
    time.sleep(PAYMENT_SECONDS)


def app(request: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    if PAYMENT_SECONDS:
        call_payment_api()
    start_response("200 OK", [("Content-Length", "2")])
    return [b"ok"]
