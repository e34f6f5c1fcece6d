"""The parts of the table reader: files become blocks of cells, and blocks become features.

formats, delimited, layout    files -> blocks of cells, exactly as they were saved
store                         the blocks, in memory or on disk, with a uniform sample
cells, numbers, dates         what a cell says, however it is spelled
spelling                      which of two readings, such as day or month first, a column means
infer, encoders, features     what each column is, and its features
rows, export                  the original rows, found again and written back
"""
