"""Arrays in, arrays out. Nothing here knows of files, options or the console."""
