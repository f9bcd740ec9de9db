"""Files as arrays. A source gives a header and reads regions; a sink takes regions, then finishes."""
