"""The REST API: thin routes over the modules of `service`."""
