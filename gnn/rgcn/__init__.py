"""An R-GCN link predictor (Schlichtkrull et al., ESWC 2018). It has paths, but no rules."""
