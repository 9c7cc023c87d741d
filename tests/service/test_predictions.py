import pytest
from apis import api_of, refusal
from processes import TOKEN


def test_a_trained_grid_shows_its_transfer_in_every_view(make_direct):
    direct = make_direct(is_private=False, token=TOKEN)
    # Gradient descent on a quadratic is best just below 2 / L.
    task = {"model": "quadratic", "dimension": 4, "mu": 0.001}
    results = direct.results(
        task=task, grid={"task.L": [1, 10, 100]}, optimizers=["sgd"], lr="auto", steps=200, seeds=1
    )
    with api_of(direct) as api:
        url = f"sweeps/{results.id}"
        (predicted,) = api.get(f"{url}/predict", params={"at": "L=1000"}).json()["methods"]
        assert predicted["interval"][0] < 2 / 1000 < predicted["interval"][1] < 20 * predicted["interval"][0]
        assert predicted["beyond"] == {"task.L": pytest.approx(10)}
        assert "did you mean" in refusal(api.get(f"{url}/predict", params={"at": "task.M=1"}))
        for path in (f"{url}/export?format=latex", f"http://testserver/{url}"):
            assert "Transfer of the best step size" in (text := api.get(path).text)
            assert "Good decades across 3 settings" in text
        page = api.get(f"http://testserver/{url}/transfer", params={"at.task.L": "big", "slice": 9}).text
        assert "must be one number above 0" in page and page.count('class="chart"') == 5
