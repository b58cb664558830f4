"""Everything that needs PyTorch. It is imported when the first `Problem` is made.

| Module | Job |
| --- | --- |
| `data` | batches, and the structure of their inputs |
| `module` | which parameters are free, and running the user's module without changing it |
| `export` | a module's graphs, for each shape of input |
| `model` | the exported model, and its check against the module |
| `loss` | PyTorch's losses as ours |
"""
