"""What a request does with the data that it loads. Only `follow_use` turns this on."""
