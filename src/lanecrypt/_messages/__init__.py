"""One message: the pipeline that moves it, and the calls that hash, seal and open it."""
