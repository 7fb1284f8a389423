"""From a trained model to a finished folder: strip, round, calibrate, export and write the card."""
