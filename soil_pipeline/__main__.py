from soil_pipeline.cli import main

main()
