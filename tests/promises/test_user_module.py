import os
import shutil

from . import reading


def test_a_users_tests_pass_on_real_neutron_with_their_old_baselines(release, tmp_path):
    shutil.copy(release / reading.USER_BASELINES, tmp_path)
    # With CI set, a baseline that is not found fails instead of being recorded anew.
    done = reading.run_user_module(tmp_path, {**os.environ, "CI": "true"})
    assert done.returncode == 0, done.stdout + done.stderr
