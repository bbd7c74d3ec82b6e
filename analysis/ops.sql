-- CPU time by op, and the GPU time of the kernels, copies and memsets that it launched.
SELECT timeline, sum(end_ns - begin_ns) AS total_ns, sum(gpu_ns) AS gpu_ns, count(*) AS count, name
FROM ops LEFT JOIN (
    SELECT timeline, op, sum(end_ns - start_ns) AS gpu_ns FROM activities GROUP BY timeline, op
) USING (timeline, op)
GROUP BY timeline, name
ORDER BY timeline, gpu_ns DESC, total_ns DESC;
