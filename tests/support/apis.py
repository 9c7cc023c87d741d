"""The real application, called in this process."""

import warnings

from processes import TOKEN

from stepsweep.service.api.app import create_app

with warnings.catch_warnings(action="ignore"):
    from fastapi.testclient import TestClient


def api_of(direct, token=TOKEN):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return TestClient(create_app(direct.context), "http://testserver/api/v1/", headers=headers)


def refusal(response, status=422):
    assert response.status_code == status, response.text
    return "; ".join(f"{each['field']}: {each['message']}" for each in response.json()["detail"])
