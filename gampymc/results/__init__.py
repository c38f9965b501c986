"""What a posterior says: InferenceData, predictions, effects and checks, whichever method ran."""
