"""Write-ups of slowdowns and memory growth."""
