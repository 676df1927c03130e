"""The one way from the inbox, the weather and the surveys to a home's record and its traces."""
