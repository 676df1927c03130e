from soil_pipeline.home import Home
from soil_pipeline.reports.page import Section
from soil_pipeline.reports.soilformer import soilformer_section
from soil_pipeline.soilformer.findings import Findings
from soil_pipeline.tracking import Tracker
from soil_pipeline.workflow.soilformer.estimates import model_folder, present_table, table_description


def sections(home: Home, tracker: Tracker) -> list[Section]:
    if home.settings.soilformer.source == "none":
        return []
    table = present_table(home)
    if not (table and (model := model_folder(home, table)).exists()):
        return [Section("SoilFormer", ["No SoilFormer has been trained on the present soil table and settings."])]
    return [soilformer_section(Findings.load(model), table_description(table)["origin"])]
