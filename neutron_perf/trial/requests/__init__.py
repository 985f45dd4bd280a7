"""The requests of a trial. Any list of scenes will do, and `standard` has the default one."""
