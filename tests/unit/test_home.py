from moorage.server.home import Home
from moorage.util.files import locked


def test_one_who_asks_whether_a_server_runs_is_not_taken_for_one(tmp_path):
    home = Home(tmp_path)
    with locked(home.server_lock, shared=True):
        assert not home.is_in_use()
    with locked(home.server_lock):
        assert home.is_in_use()
