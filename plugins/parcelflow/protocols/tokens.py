"""Bearer tokens. They are short-lived, so one in a file is read for each request."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from parcelflow.model.elements import Credentials
from parcelflow.model.errors import StorageError
from parcelflow.model.reason_codes import Why


@dataclass(frozen=True)
class Token:
    se: str
    text: str = field(default="", repr=False)
    file: str = ""

    @classmethod
    def find(cls, se: str, credentials: Credentials, *, encrypted: bool) -> Self | None:
        """Return the connection's token or, failing that, the one that the environment names.

        The environment's was not given for this server in particular, so it is sent only over TLS.
        """
        if file := credentials.extra.get("token_file"):
            return cls(se, file=file)
        if credentials.password:
            return cls(se, text=credentials.password)
        file = os.environ.get("BEARER_TOKEN_FILE")
        return cls(se, file=file) if file and encrypted and "cert" not in credentials.extra else None

    def read(self) -> str:
        try:
            token = (Path(self.file).read_text(encoding="utf-8-sig") if self.file else self.text).strip()
        except (OSError, UnicodeError) as error:
            raise self._unusable(f"{self.file}: {getattr(error, 'strerror', 'it is not text')}") from None
        token = token.removeprefix("Bearer ")
        if not (token and token.isascii() and token.isprintable()):
            raise self._unusable(f"{self.file or 'the password'} does not hold a token on one line")
        return token

    def _unusable(self, problem: str) -> StorageError:
        return StorageError(self.se, Why.CREDENTIALS(se=self.se, problem=problem), outage=True)
