"""Everything that a person can ask or do. The command line, the web pages and the operators call only this."""
