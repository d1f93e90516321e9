"""The runs of the Taguchi design and their study, as ml_collections configs."""
