"""The dashboard and the report: pages rendered on the server, from the same documents that the API gives."""
