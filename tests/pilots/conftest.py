import pytest

from tests.support.pilots import SESSION, sessions, write


@pytest.fixture
def stat(tmp_path, capsys):
    """Writes a session's files, and gives what `pilots stat` says of them."""

    def figures(files):
        (session,) = sessions(capsys, "stat", write(tmp_path / SESSION, files))
        return session

    return figures
