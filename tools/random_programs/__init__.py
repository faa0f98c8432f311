"""Random valid models, and checks that pipelines keep what they compute."""
