-- Time on the GPU by kernel, summed over all streams.
SELECT timeline, sum(end_ns - start_ns) AS total_ns, count(*) AS count,
       min(end_ns - start_ns) AS least_ns, sum(end_ns - start_ns) / count(*) AS mean_ns,
       max(end_ns - start_ns) AS most_ns, name
FROM kernels
GROUP BY timeline, name
ORDER BY timeline, total_ns DESC;
