"""`hactl import pacemaker`: `cib/` reads what a CIB means to Pacemaker, and `convert/` says that in our terms."""
