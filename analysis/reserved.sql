-- Each change to PyTorch's pool, and each request that failed, with the bytes reserved after it and
-- those live at the time. It has the time of the next event. Needs format version 2.
WITH after AS (
    SELECT e.timeline, row_number() OVER so_far AS event,
           lead(e.time_ns, 1, e.time_ns) OVER so_far AS time_ns,
           sum(coalesce(b.size_bytes, 0) * (1 - 2 * e.kind)) OVER so_far AS live_bytes
    FROM events e
         LEFT JOIN blocks b ON e.kind <= 1 AND b.timeline = e.timeline AND b.id = e.subject
    WINDOW so_far AS (PARTITION BY e.timeline ORDER BY e.id)
)
SELECT p.timeline, coalesce(a.time_ns, 0) AS time_ns, p.kind, p.size_bytes,
       sum(p.size_bytes * ((p.kind IN ('reserve', 'map')) - (p.kind IN ('release', 'unmap'))))
           OVER (PARTITION BY p.timeline ORDER BY p.rowid) AS reserved_bytes,
       coalesce(a.live_bytes, 0) AS live_bytes, p.device_free_bytes, n.text AS site
FROM pool p JOIN histories h USING (timeline)
     LEFT JOIN after a ON a.timeline = p.timeline AND a.event = max(p.event, h.inherited_blocks)
     LEFT JOIN names n ON n.timeline = p.timeline AND n.id = p.site
ORDER BY p.timeline, p.rowid;
