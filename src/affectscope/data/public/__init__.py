"""Public data sets: where they are kept, and fetching those that are missing."""

from affectscope.data.public.cache import data_folder, prepared
from affectscope.data.public.catalogue import DATA_SETS, DataSet

__all__ = ["DATA_SETS", "DataSet", "data_folder", "prepared"]
