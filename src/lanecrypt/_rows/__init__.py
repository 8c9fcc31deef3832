"""Many messages: the driver that runs rows, and the calls that hash and encrypt them."""
