import pytest

from pycbc_dlwave import estimate


@pytest.fixture(scope="session")
def posterior(result):
    return estimate(result)


@pytest.fixture(params=["flow", "bayesian", "point"])
def method(request):
    return request.param
