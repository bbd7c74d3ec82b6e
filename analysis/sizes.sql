-- Every block of the trace by size. A row holds those above half of most_bytes, and up to it.
WITH RECURSIVE bins (above_bytes, most_bytes) AS (
    SELECT -1, 1 UNION ALL SELECT most_bytes, 2 * most_bytes FROM bins WHERE most_bytes < 1 << 50
), sizes AS (
    SELECT timeline, size_bytes, count(*) AS blocks FROM blocks GROUP BY timeline, size_bytes
)
SELECT timeline, most_bytes, sum(blocks) AS blocks, sum(blocks * size_bytes) AS bytes
FROM sizes JOIN bins ON size_bytes > above_bytes AND size_bytes <= most_bytes
GROUP BY timeline, most_bytes
ORDER BY timeline, most_bytes;
