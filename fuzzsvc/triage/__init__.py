"""From a failure to a diagnosis: oracle, reduction, blame, trigger, exports."""
