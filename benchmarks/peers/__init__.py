"""What stepsweep is timed against, each written as a careful user of that tool would."""
