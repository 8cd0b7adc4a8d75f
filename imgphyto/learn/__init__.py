"""Estimators that know nothing of plankton, and their evaluation."""
