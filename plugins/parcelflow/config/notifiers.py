"""`airflow.notify`: which of Airflow's notifiers to call when a person is needed."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, JsonValue, field_validator

from parcelflow.model.settings import Listed, Settings, Text


class Notifier(BaseModel):
    """Its other keys are the arguments of the class that `type` names. Only the Airflow layer can check those."""

    model_config = ConfigDict(extra="allow", frozen=True)
    __pydantic_extra__: dict[str, JsonValue]

    type: Text

    @field_validator("type")
    @classmethod
    def _dotted(cls, name: str) -> str:
        if "." not in name or not all(part.isidentifier() for part in name.split(".")):
            raise ValueError("name a notifier's class, like airflow.providers.smtp.notifications.smtp.SmtpNotifier")
        return name


class Notifying(Settings):
    notify: Annotated[tuple[Notifier, ...], Listed] | None = None
