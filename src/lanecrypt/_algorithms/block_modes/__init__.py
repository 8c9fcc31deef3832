"""ECB, CBC and CTR, for any block cipher."""
