"""Does what Dagster's daemon does, one tick at a time."""

import dagster as dg

from soil_pipeline.definitions import build_definitions
from soil_pipeline.home import Home


class Daemon:
    def __init__(self, home, instance):
        self.home, self.instance, self.cursors = home, instance, {}
        self.reload()

    def reload(self):
        self.repository = build_definitions(Home.open(self.home.root)).get_repository_def()

    def sense(self, name="new_files"):
        with dg.build_sensor_context(self.instance, self.cursors.get(name), repository_def=self.repository) as context:
            tick = self.repository.get_sensor_def(name).evaluate_tick(context)
        self.cursors[name], self.said = tick.cursor, tick.skip_message
        return tick.run_requests

    def night(self):
        with dg.build_schedule_context(self.instance, repository_def=self.repository) as context:
            tick = self.repository.get_schedule_def("retraining").evaluate_tick(context)
        self.said = tick.skip_message
        return tick.run_requests

    def launch(self, requests):
        """A run's process loads the definitions for itself."""
        (request,) = requests
        job = build_definitions(Home.open(self.home.root)).resolve_implicit_global_asset_job_def()
        options = {"asset_selection": request.asset_selection, "tags": request.tags, "raise_on_error": False}
        return job.execute_in_process(instance=self.instance, **options).dagster_run

    def settle(self):
        """The runs that the sensor launches until it is content."""
        runs = []
        while requests := self.sense():
            runs.append(self.launch(requests))
            assert len(runs) < 12
        return runs
