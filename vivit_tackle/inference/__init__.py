"""Using a trained model: ranking, evaluating and explaining."""
