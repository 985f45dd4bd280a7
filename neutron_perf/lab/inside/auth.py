"""Turns a lab token into the headers that Keystone's middleware would set."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from neutron_perf.lab import identity

Application = Callable[..., Iterable[bytes]]

# What `openstack --os-auth-type none` sends.
NO_TOKEN = "notused"
CLAIMS = ("HTTP_X_ROLE", "HTTP_X_USER", "HTTP_X_PROJECT", "HTTP_X_TENANT", "HTTP_X_SERVICE_")


class TokenFilter:
    def __init__(self, application: Application, global_config: object) -> None:
        self._application = application
        file = os.environ[identity.SECRET_FILE_VARIABLE]
        self._secret = Path(file).read_text() if file else None

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        token = environ.get("HTTP_X_AUTH_TOKEN", NO_TOKEN)
        try:
            if self._secret is not None:
                token = identity.without_secret(token, self._secret)
            caller = identity.identify("admin" if token == NO_TOKEN else token)
        except ValueError as error:
            start_response("401 Unauthorized", [("Content-Type", "application/json")])
            return [json.dumps({"error": {"code": 401, "message": str(error)}}).encode()]
        for name in [name for name in environ if name.startswith(CLAIMS)]:
            del environ[name]
        environ["HTTP_X_USER_ID"] = caller.user_id
        environ["HTTP_X_PROJECT_ID"] = caller.project_id
        environ["HTTP_X_ROLES"] = caller.roles
        return self._application(environ, start_response)
