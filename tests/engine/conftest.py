import pytest

from plait._engine.compiler import Body


@pytest.fixture
def traces(monkeypatch):
    """The name of each op and block that is traced."""
    names, start = [], Body.__init__

    def noted(body, function, name, *args, **kwargs):
        names.append(name)
        start(body, function, name, *args, **kwargs)

    monkeypatch.setattr(Body, "__init__", noted)
    return names
