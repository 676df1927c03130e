from soil_pipeline import train_soilformer
from soil_pipeline.soilformer.findings import Findings


def test_it_recovers_what_soil_scientists_know(real_data, tmp_path):
    train_soilformer(real_data / "soil_tables" / "sodah_layers.parquet", tmp_path, members=1, steps=500)
    effects = Findings.load(tmp_path).interactions
    for moved, raised in [("ph_h2o", "ph_cacl"), ("ph_cacl", "ph_h2o"), ("lyr_soc", "lyr_n_tot"), ("clay", "lyr_soc")]:
        assert effects.at[moved, raised] > 0.05
    for moved, raised in [("clay", "sand"), ("silt", "sand"), ("bd_samp", "lyr_soc")]:
        assert effects.at[moved, raised] < -0.1
