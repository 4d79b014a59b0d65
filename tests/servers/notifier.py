"""A notifier that writes one line to a file for each call."""

from airflow.sdk import BaseNotifier


class FileNotifier(BaseNotifier):
    template_fields = ("message",)

    def __init__(self, path, message="{{ exception }}"):
        super().__init__()
        self.path, self.message = path, message

    def notify(self, context):
        with open(self.path, "a") as file:
            print(" ".join(self.message.split()), file=file)
