"""Jobs that only read a file's records, or only write given rows."""

from support import write

from localmr import Job

records = Job(lambda record: [record], reduces=0)


def read(content, input_format, **options):
    return records.collect(write("in", content), input_format=input_format, **options)


def write_rows(rows, output_format, **options):
    job = Job(lambda line: [rows[int(line)]], reduces=0, output_format=output_format)
    lines = "".join(f"{number}\n" for number in range(len(rows)))
    return job.run(write("in", lines), "out", overwrite=True, **{"maps": 1, **options})
