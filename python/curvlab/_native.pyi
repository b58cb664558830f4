# The compiled module is private. The modules beside it carry the types of everything that it does.
from typing import Any

def __getattr__(name: str) -> Any: ...
