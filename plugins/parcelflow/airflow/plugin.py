"""The Airflow plugin. Every Airflow process imports it, so it stays light."""

from airflow.plugins_manager import AirflowPlugin

from parcelflow.airflow.timetable import CampaignTimetable


class ParcelflowPlugin(AirflowPlugin):
    name = "parcelflow"
    timetables = [CampaignTimetable]
