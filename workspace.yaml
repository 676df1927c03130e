# `dagster dev` loads the home that SOIL_HOME names.
load_from:
  - python_module:
      module_name: soil_pipeline.definitions
      attribute: defs
      location_name: soil_pipeline
